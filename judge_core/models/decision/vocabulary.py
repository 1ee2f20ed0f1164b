"""Text as T5's tokens."""

from pathlib import Path

from tokenizers import Tokenizer

Tokens = list[str]

END, UNKNOWN, SPACE = "</s>", "<unk>", "▁"


class Vocabulary:
    def __init__(self, tokenizer_file: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(tokenizer_file)).compile()
        # T5's control tokens are also ordinary entries of its vocabulary, so no option keeps text from becoming one.
        controls = {token.content for token in self._tokenizer.added_tokens.values()} - {UNKNOWN}
        self._spelled = {control: [UNKNOWN, *self._split(control[1:])] for control in controls}

    def tokens(self, text: str) -> Tokens:
        """Without the end mark. Text that looks like a control token is spelled out; T5 has no token for its `<`."""
        return [piece for token in self._split(text) for piece in self._spelled.get(token, (token,))]

    def id_of(self, token: str) -> int:
        number = self._tokenizer.token_to_id(token)
        assert number is not None
        return number

    def _split(self, text: str) -> Tokens:
        encoding = self._tokenizer.encode(
            " ".join(text.split()), add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None
        )
        return self._tokenizer.decode_tokens(encoding)


def known_share(text: str, tokens: Tokens) -> float:
    """How much of the text survives as tokens. The vocabulary lacks emoji and most scripts but Latin."""
    if UNKNOWN not in tokens:
        return 1.0
    known = sum(len(token.lstrip(SPACE)) for token in tokens if token != UNKNOWN)
    return known / len("".join(text.split()))
