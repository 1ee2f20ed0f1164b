"""The embedded model's prompts: one question and a case's evidence, within what flan-T5 reads."""

import math
from dataclasses import dataclass

from judge_core.models.decision import answers
from judge_core.models.decision.support import asks_about_support
from judge_core.models.decision.vocabulary import END, SPACE, UNKNOWN, Tokens, Vocabulary, known_share
from judge_core.models.protocol import Choice, Evidence, Fault, Question, Remedy

MOST_TOKENS = 512
"""The length that flan-T5 was trained on."""
MOST_WINDOWS = 32
"""Each window is one more chance of a false pass."""
_SMALLEST_WINDOW = 128
_MOST_CHARACTERS = 200_000
"""Far more than the windows hold. Longer text is refused without being tokenised."""


@dataclass(frozen=True)
class Prompt:
    windows: list[Tokens]
    """One, unless the context of a support question needs more."""
    openings: list[tuple[Choice, Tokens]]
    """How the model's reply would begin, for each choice. A choice may have several spellings; `yes` is first."""


class Prompter:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._tokens = vocabulary.tokens

    def prompt(self, question: Question, guidance: str, evidence: Evidence) -> Prompt:
        """Raises Fault for a case that the model cannot read whole."""
        support, binary = asks_about_support(question, evidence), answers.is_binary(question)
        wording = answers.as_yes_or_no(question) if binary else question.text if support else _with_options(question)
        asked = self._tokens(f"{guidance} {wording}")
        if len(asked) > MOST_TOKENS - _SMALLEST_WINDOW // 2:
            raise answers.unsupported(
                f"The instructions and the criterion {question.name} take {len(asked)} of the {MOST_TOKENS} tokens "
                "that the embedded model reads, which leaves no room for a case. Shorten them, or use a chat model."
            )
        openings = self._openings(question, yes_or_no=binary or support)
        if support:
            return Prompt(self._entailment(asked, evidence), openings)
        shown = [token for name in evidence for token in self._tokens(_heading(name)) + self._column(name, evidence)]
        if binary:
            whole = [*self._tokens("Answer the following yes/no question."), *asked, *shown, END]
        else:
            whole = [*shown, *asked, END]
        if len(whole) > MOST_TOKENS:
            raise _too_long(f"{question.name} and its evidence take {len(whole)} tokens")
        return Prompt([whole], openings)

    def _entailment(self, asked: Tokens, evidence: Evidence) -> list[Tokens]:
        """The input is left out: what a user claims is no support, and it misleads the model."""
        context = self._column("context", evidence)
        before = asked + self._tokens("Premise:")
        after = self._tokens("Hypothesis:") + self._column("output", evidence)
        after += [*self._tokens("Does the premise entail the hypothesis? yes or no?"), END]
        room = MOST_TOKENS - len(before) - len(after)
        if len(context) <= room:
            return [before + context + after]
        if room < _SMALLEST_WINDOW:
            raise _too_long(f"The criterion and the output take {len(before) + len(after)} tokens without the context")
        step = room * 2 // 3
        count = math.ceil((len(context) - room) / step) + 1
        if count > MOST_WINDOWS:
            raise _too_long(f"The context takes {len(context)} tokens, too many for {MOST_WINDOWS} windows")
        starts = (min(number * step, len(context) - room) for number in range(count))
        return [before + context[start : start + room] + after for start in starts]

    def _column(self, name: str, evidence: Evidence) -> Tokens:
        value = evidence[name]
        text = value if isinstance(value, str) else "\n".join(value)
        if len(text) > _MOST_CHARACTERS:
            raise _too_long(f"The {name} has {len(text):,} characters")
        tokens = self._tokens(text)
        if known_share(text, tokens) < 0.5:
            message = f"The embedded model has no tokens for most characters of the {name}. Use a chat model."
            raise Fault("unsupported", Remedy.NEXT_MODEL, message)
        return tokens

    def _openings(self, question: Question, *, yes_or_no: bool) -> list[tuple[Choice, Tokens]]:
        """Each choice's tokens as far as they tell it from the others, so that a long label is at no disadvantage."""
        spellings: list[tuple[Choice, str]] = [(choice, str(choice)) for choice in question.choices]
        if yes_or_no:
            # Asked to rate support on a scale, the model puts nearly everything in the upper half.
            no, *_, yes = ("fail", "pass") if answers.is_binary(question) else question.choices
            spellings = [(yes, "yes"), (yes, "Yes"), (no, "no"), (no, "No")]
        labels = [[*self._tokens(text), END] for _, text in spellings]
        openings = []
        for place, ((choice, _), label) in enumerate(zip(spellings, labels, strict=True)):
            opening = _opening(label, labels[:place] + labels[place + 1 :])
            if opening is None or UNKNOWN in opening:
                raise answers.unsupported(
                    f"The embedded model cannot spell the choice {choice!r} of {question.name}, or tell it from "
                    "another. Name the choices in plain English words, or use a chat model."
                )
            openings.append((choice, opening))
        return openings


def _opening(label: Tokens, others: list[Tokens]) -> Tokens | None:
    for length in range(2 if label[0] == SPACE else 1, len(label) + 1):
        if all(other[:length] != label[:length] for other in others):
            return label[:length]
    return None


def _with_options(question: Question) -> str:
    meanings = dict(question.choices)
    if answers.is_scale(question):
        low, *_, high = meanings
        meanings[low], meanings[high] = meanings[low] or "worst", meanings[high] or "best"
    options = (f"- {choice}: {meaning}" if meaning else f"- {choice}" for choice, meaning in meanings.items())
    return "\n".join([question.text, "Options:", *options])


def _heading(column: str) -> str:
    return f"{column.replace('_', ' ').capitalize()}:"


def _too_long(what: str) -> Fault:
    return Fault(
        "too_long",
        Remedy.NEXT_MODEL,
        f"{what}; the embedded model reads {MOST_TOKENS} tokens at a time. Give it a chat model as a fallback.",
    )
