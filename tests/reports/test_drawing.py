import html
import re

import matplotlib

from ppcf_fed.evaluation.reports import drawing
from ppcf_fed.evaluation.reports.plots import Line, Plot, Point, linear_scale


def texts(svg):
    return [html.unescape(text) for text in re.findall(r"<text[^>]*>([^<]*)</text>", svg)]


def plot_of(names, heights=(0.3, 1.0)):
    lines = [Line(name, [Point(0, heights[0], (0.2, 0.4)), Point(1, heights[1])], 0) for name in names]
    return Plot('"><b>', linear_scale(names[0], [0, 1]), linear_scale("", heights, percent=True), lines)


def test_users_text_stays_text(recwarn):
    names = [r"$5 to $\bad{", "<script>x</script>", "_child", "糖尿病", '<g id="x">']
    svg = drawing.plot(plot_of(names))
    assert set(names) <= set(texts(svg))
    assert "<script" not in svg and "<b>" not in svg
    assert not recwarn


def test_a_plot_is_the_same_each_time_whatever_the_users_settings():
    first = drawing.plot(plot_of(["a"]))
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert drawing.plot(plot_of(["a"])) == first
        assert matplotlib.rcParams["font.size"] == 30


def test_shares_stop_at_100_percent_and_close_ones_are_told_apart():
    def ticks(*heights):
        return [float(text[:-1]) for text in texts(drawing.plot(plot_of(["a"], heights))) if "%" in text]

    assert max(ticks(1, 1)) == max(ticks(0.5, 1)) == 100
    assert ticks(0.981, 0.984) == [98.1, 98.2, 98.3, 98.4]
