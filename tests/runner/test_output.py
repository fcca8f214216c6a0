from itertools import zip_longest

from kernelwatch_runner.output import LONGEST_LINE, Output


def test_two_children_that_print_at_once_keep_their_lines():
    log = []
    base, head = Output(log.append, 100), Output(log.append, 100)
    for one, other in zip_longest("base: 3 µs\n".encode(), "head: 12 µs\n".encode()):
        base.add(bytes([one] if one else []))
        head.add(bytes([other]))
    assert log == ["base: 3 µs\n", "head: 12 µs\n"]


def test_an_unfinished_line_is_in_the_tail_at_once_and_in_the_log_at_the_end():
    log = []
    output = Output(log.append, 12)
    output.add(b"one\ntwo\nwaiting for")
    assert (log, output.tail) == (["one\ntwo\n"], "\nwaiting for")
    output.end()
    assert log == ["one\ntwo\n", "waiting for\n"]


def test_a_progress_bar_and_an_endless_line_are_not_held_back():
    log = []
    output = Output(log.append, 100)
    output.add(b"10%\r20%\r")
    output.add(b"." * LONGEST_LINE)
    assert log == ["10%\r20%\r"]
    output.add(b".")
    output.end()
    assert log == ["10%\r20%\r", "." * (LONGEST_LINE + 1)]
