"""--exclude with prompts that are too short to be looked for inside other text."""

from tests.helpers import converted, dialog


def test_a_short_prompt_drops_the_rows_that_ask_just_that():
    kept = [dialog("What is 2+2+2?", "6"), dialog("What is 2+2?", "4", "And twice?", "8")]
    rows = [dialog("what is 2 + 2", "4"), *kept]
    found = converted(rows, exclude=[{"question": "What is 2+2?"}])
    assert [row["messages"] for row in found] == kept


def test_a_test_dialog_is_known_by_its_first_real_question():
    test = dialog("Hi", "Hello", "Where has my parcel from Monday gone?", "It is late.")
    other = dialog("Hi", "Hello", "Do you ship to other countries?", "Yes.")
    assert [row["messages"] for row in converted([test, other], exclude=[test])] == [other]
