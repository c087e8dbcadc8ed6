from concurrent.futures import ThreadPoolExecutor

from negcal_assets.core.progress import show_progress_bars


def test_nothing_is_printed_without_a_call_inside_the_block(capsys):
    with show_progress_bars() as report_progress:
        pass
    report_progress("late", 1)
    assert capsys.readouterr() == ("", "")


def test_nothing_is_printed_if_disabled(capsys):
    with show_progress_bars(enabled=False) as report_progress:
        report_progress("task", 1)
    assert capsys.readouterr() == ("", "")


def test_concurrent_calls_draw_one_bar_per_label(capsys):
    with show_progress_bars() as report_progress, ThreadPoolExecutor(8) as threads:
        list(threads.map(report_progress, ["first", "second"] * 50, [1] * 100))
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert [stderr.count(text) for text in ("first", "second", "100%")] == [1, 1, 2]
