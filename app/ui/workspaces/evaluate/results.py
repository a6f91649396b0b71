"""An evaluation on screen: one table at a time, over the chosen method's picture."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHBoxLayout, QHeaderView, QTableWidget, QTableWidgetItem, QVBoxLayout, QWidget

from uncomb.app.ui import theme
from uncomb.app.ui.widgets.annotations import Badge
from uncomb.app.ui.widgets.controls import Choice, label, plain_tip, row
from uncomb.app.ui.widgets.image_view import ImageView, Viewport
from uncomb.app.ui.widgets.picture import Picture
from uncomb.models.evaluation.candidates import RAW, TRUTH
from uncomb.models.evaluation.figures import Table
from uncomb.models.evaluation.scoring import Evaluation, viewing_white
from uncomb.models.evaluation.tables import all_tables

_ROW_PX = 27
_MOST_ROWS_IN_VIEW = 10
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class ResultsPane(QWidget):
    def __init__(self, evaluation: Evaluation, dataset: str) -> None:
        super().__init__()
        self._evaluation, self._tables = evaluation, all_tables(evaluation)
        self.table_choice = Choice({str(i): table.title for i, table in enumerate(self._tables)})
        self.example_choice = Choice(
            {str(i): f"{each.name}, level {each.level}" for i, each in enumerate(evaluation.examples)}
        )
        self.example_choice.setCurrentIndex(len(evaluation.examples) - 1)
        for choice in (self.table_choice, self.example_choice):
            choice.setFixedWidth(260)
        self.table = _score_grid(len(evaluation.labels))
        viewport = Viewport(self)
        self.views = [ImageView(viewport) for _ in range(3)]
        pictures = QHBoxLayout()
        for view in self.views:
            pictures.addWidget(view)
        regions = len({score.region for score in evaluation.scores})
        source = f"{dataset}{' (simulated)' * evaluation.simulated}"
        scope = (
            f"means over {regions:,} test regions, with 95% intervals" if regions > 1 else "one test region"
        )
        caption = label(
            ". ".join([f"{source}: {scope}", " ".join(evaluation.notes)]).strip(), "muted", wrap=True
        )
        heading = row(self.table_choice, caption, spacing=12)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(16, 12, 16, 12)
        layout.addWidget(heading)
        layout.addWidget(self.table)
        layout.addWidget(
            row(self.example_choice, label("Select a row to see that method", "hint"), None, spacing=12)
        )
        layout.addLayout(pictures, 1)
        self.table_choice.chosen.connect(self._show_table)
        self.example_choice.chosen.connect(self._show_pictures)
        self.table.itemSelectionChanged.connect(self._show_pictures)
        self._show_table()
        self.table.selectRow(len(evaluation.labels) - 1)

    def _show_table(self) -> None:
        _fill(self.table, self._tables[self.table_choice.currentIndex()])

    def _show_pictures(self) -> None:
        example = self._evaluation.examples[self.example_choice.currentIndex()]
        method, white = self._evaluation.labels[self.table.currentRow()], viewing_white(example.crops[TRUTH])
        for view, name in zip(self.views, (RAW, method, TRUTH), strict=True):
            caption = name if name == TRUTH else f"{name}: {example.psnr_db[name]:.1f} dB"
            view.show_pictures(Picture(example.crops[name], (0, white)))
            view.show_badges([Badge(caption)])


def _score_grid(rows: int) -> QTableWidget:
    grid = QTableWidget(rows, 0)
    grid.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    grid.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
    grid.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
    grid.setShowGrid(False)
    grid.setWordWrap(False)
    grid.setAlternatingRowColors(True)
    grid.verticalHeader().hide()
    grid.verticalHeader().setDefaultSectionSize(_ROW_PX)
    header = grid.horizontalHeader()
    header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    header.setHighlightSections(False)
    header.setDefaultAlignment(_RIGHT)
    grid.setStyleSheet("QTableView::item { padding: 0 3px; }")
    grid.setFixedHeight(_ROW_PX * (min(rows, _MOST_ROWS_IN_VIEW) + 1) + 14)
    return grid


def _fill(grid: QTableWidget, table: Table) -> None:
    grid.setColumnCount(len(table.columns))
    grid.setHorizontalHeaderLabels(list(table.columns))
    if names := grid.horizontalHeaderItem(0):
        names.setTextAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    grid.setToolTip(plain_tip(table.note))
    for at, (name, cells) in enumerate(table.rows.items()):
        grid.setItem(at, 0, QTableWidgetItem(name))
        for place, cell in enumerate(cells, 1):
            item = QTableWidgetItem(str(cell))
            item.setFont(theme.font(13, bold=cell.best))
            item.setTextAlignment(_RIGHT)
            grid.setItem(at, place, item)
