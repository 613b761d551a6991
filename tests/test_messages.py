"""Messages hold their options as data, and each face spells them."""

import pickle

import pytest

from gramfit._cli.messages import describe
from gramfit._errors import Advice, Message, Option, message_of, warn

MESSAGE = Message(
    "Column 'skip_rows=3' is odd. Pass ",
    Option("na_values", "no data"),
    ".",
    Advice(" Or ", Option("missing", "drop"), "."),
    Advice(" Or ", Option("accuracy", "extended"), ".", otherwise=" Sorry."),
)
START = "Column 'skip_rows=3' is odd. Pass "


@pytest.mark.parametrize("kind", [ValueError, TypeError, UserWarning])
def test_each_face_spells_the_options_it_has_and_leaves_the_prose(kind):
    error = pickle.loads(pickle.dumps(kind(Message("In a: ", message_of(kind(MESSAGE))))))
    assert type(error) is kind
    assert str(error) == f'In a: {START}na_values="no data". Or missing="drop". Or accuracy="extended".'
    assert describe(error, "fit") == f"In a: {START}--na-values 'no data'. Or --drop-missing. Sorry."
    assert describe(error, "predict") == f"In a: {START}--na-values 'no data'. Sorry."


def test_a_warning_keeps_its_parts():
    with pytest.warns(UserWarning) as caught:
        warn(MESSAGE, UserWarning)
    assert "--drop-missing" in describe(caught[0].message, "fit")
