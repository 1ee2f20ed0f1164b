import pytest

from tests.actions.receivers import Mailbox, Webhook


@pytest.fixture
def hook(monkeypatch):
    webhook = Webhook()
    monkeypatch.setenv("HOOK", webhook.url)
    yield webhook
    webhook.close()


@pytest.fixture
def mailbox(monkeypatch):
    box = Mailbox()
    monkeypatch.setenv("MAIL", box.url)
    yield box
    box.close()
