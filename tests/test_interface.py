"""The first promise. A line is never taken out of interface.txt."""

from interface import RELEASED, interface


def test_all_that_was_released_is_still_there_and_all_that_is_there_is_listed():
    released, present = {*RELEASED.read_text().splitlines()}, interface()
    assert sorted(released - present) == []
    assert sorted(present - released) == [], "interface.py says how to list what is new"
