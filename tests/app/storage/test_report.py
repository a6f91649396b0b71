import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest

from uncomb.app.storage.charts import Chart, ChartSeries
from uncomb.app.storage.report import Figure, Heading, Paragraph, ReportTable, Row, Verdict, write_report

TEXT = '"><script>{{ 1 + 1 }} µ'


def test_text_stays_text_and_pictures_are_embedded(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    chart = Chart([ChartSeries(TEXT, [(0, 1), (2, 3)])], TEXT, TEXT)
    blocks = [Heading(TEXT), Paragraph(TEXT), Verdict(TEXT, True), ReportTable([(TEXT, TEXT)], (TEXT, 7))]
    write_report(tmp_path / "r.html", TEXT, TEXT, [*blocks, Row([Figure(picture, TEXT), chart])])
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.count("&lt;script&gt;{{ 1 + 1 }} µ") == 14
    [source] = re.findall(r'src="data:image/png;base64,([^"]*)"', page)
    assert np.array_equal(PIL.Image.open(io.BytesIO(base64.b64decode(source))), picture)


@pytest.mark.parametrize(
    ("points", "drawn"), [([], 0), ([(5, 5)], 1), ([(-3, 1e-4), (1, float("inf")), (900, 3e-4)], 2)]
)
def test_every_finite_point_lies_inside_the_chart(points, drawn):
    svg = ElementTree.fromstring(Chart([ChartSeries("a", points)], "x", "y", (300, 200)).svg())
    dots = svg.findall("{*}circle")
    assert len(dots) == drawn
    assert all(0 < float(dot.get("cx")) < 300 and 0 < float(dot.get("cy")) < 200 for dot in dots)
