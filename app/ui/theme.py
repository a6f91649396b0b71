"""Colours, type and the style sheet. A widget picks a variant with its `role` and `tone` properties."""

from enum import StrEnum
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication, QWidget

from uncomb import resources

ICONS = Path(resources.__file__).parent / "icons"

CANVAS = "#000000"
WINDOW = "#0f1216"
PANEL = "#161a20"
RAISED = "#232932"
HOVER = "#2d3540"
LINE = "#2a313b"
OUTLINE = "#434d5a"
TEXT = "#e6eaee"
MUTED = "#98a3af"
FAINT = "#77828e"
DISABLED = "#5b6571"
ACCENT = "#4cc9d6"
ON_ACCENT = "#06181b"
SELECTED = "#193a41"
SATURATED = "#ff4d6d"

LARGE_LABELS = 1.4
"""How much larger the labels on a picture are in clinical mode."""


class Tone(StrEnum):
    """A state's colour, and the mark that tells it without colour."""

    NEUTRAL = "neutral"
    GOOD = "good"
    WARNING = "warning"
    FAULT = "fault"

    @property
    def colour(self) -> str:
        return {"neutral": MUTED, "good": "#5fd39a", "warning": "#f2bd56", "fault": "#ff7b72"}[self]

    @property
    def mark(self) -> str:
        return {"neutral": "○", "good": "●", "warning": "▲", "fault": "✕"}[self]


def font(pixels: int, bold: bool = False) -> QFont:
    """Returns the interface's font, with digits of one width so that changing numbers stand still."""
    result = QApplication.font()
    result.setPixelSize(pixels)
    result.setWeight(QFont.Weight.DemiBold if bold else QFont.Weight.Normal)
    result.setFeature(QFont.Tag("tnum"), 1)
    return result


def set_tone(widget: QWidget, tone: Tone | None) -> None:
    set_variant(widget, "tone", tone.value if tone else "")


def set_variant(widget: QWidget, name: str, value: str) -> None:
    """Changes a property that the style sheet selects on."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def set_large(widget: QWidget, large: bool) -> None:
    """Enlarges a widget's controls for gloved hands. Restyling is slow, so use it only on visible widgets."""
    if large != bool(widget.styleSheet()):
        widget.setStyleSheet(_LARGE_CONTROLS if large else "")


def line_icon(path: Path) -> QIcon:
    """Returns an SVG drawn in `currentColor`: muted, and in the accent colour when its button is checked."""
    icon = QIcon()
    for colour, state in ((MUTED, QIcon.State.Off), (ACCENT, QIcon.State.On)):
        pixmap = QPixmap(96, 96)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            QSvgRenderer(path.read_bytes().replace(b"currentColor", colour.encode())).render(painter)
        icon.addPixmap(pixmap, QIcon.Mode.Normal, state)
    return icon


def apply_theme(application: QApplication) -> None:
    application.setStyle("Fusion")
    application.styleHints().setColorScheme(Qt.ColorScheme.Dark)
    application.setFont(font(13))
    application.setWindowIcon(QIcon(str(ICONS / "uncomb.svg")))
    palette, role = QPalette(QColor(RAISED), QColor(WINDOW)), QPalette.ColorRole
    for roles, colour in (
        ((role.Base,), WINDOW),
        ((role.AlternateBase,), PANEL),
        ((role.Highlight,), SELECTED),
        ((role.Accent, role.Link), ACCENT),
        ((role.PlaceholderText,), FAINT),
        ((role.WindowText, role.Text, role.ButtonText, role.HighlightedText), TEXT),
    ):
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(DISABLED))
    application.setPalette(palette)
    application.setStyleSheet(_STYLE + "".join(_TONE_STYLE.format(tone=tone) for tone in Tone))


_LARGE_CONTROLS = """
QLabel, QCheckBox, QLineEdit, QComboBox, QListView { font-size: 16px; }
QLabel[role="title"] { font-size: 21px; }
QLabel[role="heading"], QLabel[role="hint"], QAbstractSpinBox { font-size: 14px; }
QCheckBox::indicator { width: 28px; height: 28px; }
QPushButton { font-size: 17px; min-height: 38px; }
QLineEdit, QAbstractSpinBox, QComboBox { min-height: 28px; }
QListWidget::item { padding: 12px 4px; }
QSlider { min-height: 36px; }
QSlider::handle:horizontal { width: 34px; margin: -15px 0; border-radius: 17px; }
QFrame[role="strip"] QPushButton { min-height: 30px; }
QFrame[role="strip"] QLabel { font-size: 14px; }
"""

_TONE_STYLE = """
QLabel[tone="{tone.value}"] {{ color: {tone.colour}; }}
QFrame[role="notice"][tone="{tone.value}"] {{ border-color: {tone.colour}; }}
"""

_STYLE = f"""
QToolTip {{ background: {RAISED}; color: {TEXT}; border: 1px solid {HOVER}; padding: 5px; }}
QDialog {{ border: 1px solid {DISABLED}; }}
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
QFileDialog QToolButton {{ background: {DISABLED}; border-radius: 4px; padding: 3px; }}
QMenuBar {{ background: {PANEL}; border-bottom: 1px solid {LINE}; padding: 1px 4px; }}
QMenuBar::item {{ padding: 4px 10px; border-radius: 4px; color: {MUTED}; }}
QMenuBar::item:selected {{ background: {RAISED}; color: {TEXT}; }}
QMenu {{ background: {RAISED}; border: 1px solid {HOVER}; padding: 4px; }}
QMenu::item {{ padding: 6px 20px; border-radius: 4px; }}
QMenu::item:selected {{ background: {SELECTED}; }}
QMenu::item:disabled {{ color: {DISABLED}; }}
QMenu::separator {{ height: 1px; background: {HOVER}; margin: 4px 8px; }}

QFrame[role="rail"] {{ background: {PANEL}; border-right: 1px solid {LINE}; }}
QFrame[role="rail"] QToolButton {{
    border: none; border-radius: 8px; padding: 8px 0 5px; color: {MUTED}; font-size: 12px; }}
QFrame[role="rail"] QToolButton:hover, QFrame[role="rail"] QToolButton:focus {{ background: {RAISED}; }}
QFrame[role="rail"] QToolButton:checked {{ background: {SELECTED}; color: {TEXT}; }}
QFrame[role="strip"] {{ background: {PANEL}; border-top: 1px solid {LINE}; }}
QFrame[role="toolbar"] {{ background: {WINDOW}; border-bottom: 1px solid {LINE}; }}
QScrollArea[role="panel"] {{ background: {PANEL}; border: none; border-left: 1px solid {LINE}; }}
QFrame[role="panel"] {{ background: {PANEL}; }}
QFrame[role="section"] {{ background: {PANEL}; border-bottom: 1px solid {LINE}; }}
QFrame[role="notice"] {{ background: {RAISED}; border: 1px solid {DISABLED}; border-radius: 6px; }}

QLabel[role="title"] {{ font-size: 19px; font-weight: 600; }}
QLabel[role="heading"] {{ color: {MUTED}; font-size: 11px; font-weight: 600; letter-spacing: 1px; }}
QLabel[role="muted"] {{ color: {MUTED}; }}
QLabel[role="hint"] {{ color: {MUTED}; font-size: 12px; }}

QPushButton {{ background: {RAISED}; border: 1px solid {OUTLINE}; border-radius: 6px; padding: 6px 12px;
    outline: none; }}
QPushButton:hover {{ background: {HOVER}; }}
QPushButton:focus {{ border-color: {MUTED}; }}
QPushButton:checked, QPushButton:pressed {{ background: {SELECTED}; border-color: {ACCENT}; }}
QPushButton[role="primary"] {{ background: {ACCENT}; border-color: {ACCENT}; color: {ON_ACCENT}; }}
QPushButton[role="primary"]:hover, QPushButton[role="primary"]:focus {{ border-color: {TEXT}; }}
QPushButton[role="danger"] {{ background: #3a1f20; border-color: #8a4340; }}
QFrame[role="strip"] QPushButton[role="danger"] {{ padding: 4px 12px; }}
QPushButton[role="danger"]:hover {{ background: #56292a; }}
QPushButton[role="quiet"] {{ background: none; border-color: {OUTLINE}; }}
QPushButton[role="quiet"]:hover {{ background: {HOVER}; }}
QPushButton[role="quiet"]:focus {{ border-color: {MUTED}; }}
QFrame[role="segments"] {{ background: {RAISED}; border-radius: 7px; }}
QFrame[role="segments"] QPushButton:!checked:!focus {{ border-color: transparent; }}
QPushButton:disabled {{ background: {PANEL}; border-color: {LINE}; color: {DISABLED}; }}
QPushButton:checked:disabled {{ background: {RAISED}; border-color: {DISABLED}; }}
QPushButton:checked:focus, QPushButton[role="danger"]:focus {{ border-color: {TEXT}; }}
QPushButton[role="quiet"]:disabled {{ background: none; border-color: {LINE}; }}

QLineEdit, QAbstractSpinBox, QComboBox {{
    background: {WINDOW}; border: 1px solid {HOVER}; border-radius: 6px; padding: 5px 8px; }}
QLineEdit:focus, QAbstractSpinBox:focus, QComboBox:focus {{ border-color: {ACCENT}; }}
QLineEdit:disabled, QAbstractSpinBox:disabled, QComboBox:disabled {{ color: {DISABLED}; }}
QComboBox {{ background: {RAISED}; combobox-popup: 0; }}
QComboBox::drop-down {{ border: none; width: 24px; }}
QComboBox::down-arrow, QAbstractSpinBox::down-arrow {{ image: url("{ICONS.as_posix()}/down.svg"); }}
QAbstractSpinBox::up-arrow {{ image: url("{ICONS.as_posix()}/up.svg"); }}
QAbstractSpinBox::up-button, QAbstractSpinBox::down-button {{ border: none; width: 18px; }}
QComboBox QAbstractItemView {{ background: {RAISED}; border: 1px solid {HOVER}; outline: none; }}
QComboBox QAbstractItemView::item {{ padding: 5px; }}
QComboBox QAbstractItemView::item:selected {{ background: {SELECTED}; }}
QCheckBox {{ spacing: 8px; }}
QCheckBox::indicator {{ width: 14px; height: 14px; border: 1px solid {DISABLED}; border-radius: 4px; }}
QCheckBox::indicator:checked {{
    background: {ACCENT}; border-color: {ACCENT}; image: url("{ICONS.as_posix()}/tick.svg"); }}
QCheckBox::indicator:checked:disabled {{ background: {DISABLED}; border-color: {DISABLED}; }}
QCheckBox::indicator:focus {{ border-color: {TEXT}; }}
QSlider {{ min-height: 18px; }}
QSlider::groove:horizontal {{ height: 4px; background: {HOVER}; border-radius: 2px; }}
QSlider::sub-page:horizontal {{ background: {ACCENT}; border-radius: 2px; }}
QSlider::handle:horizontal {{ background: {TEXT}; width: 14px; margin: -5px 0; border-radius: 7px; }}
QSlider::handle:horizontal:focus {{ background: {ACCENT}; }}
QSlider::sub-page:horizontal:disabled, QSlider::handle:horizontal:disabled {{ background: {HOVER}; }}
QProgressBar {{
    background: {RAISED}; border: none; border-radius: 3px; max-height: 6px; color: transparent; }}
QProgressBar::chunk {{ background: {ACCENT}; border-radius: 3px; }}

QAbstractItemView {{ border: 1px solid {LINE}; gridline-color: {LINE}; }}
QListWidget, QTableWidget {{ border-radius: 6px; outline: none; }}
QListWidget:focus, QTableWidget:focus {{ border-color: {MUTED}; }}
QListWidget::item {{ padding: 6px 4px; }}
QListWidget::item:selected {{ background: {SELECTED}; color: {TEXT}; }}
QHeaderView {{ border: none; }}
QHeaderView::section {{ background: {PANEL}; color: {MUTED}; border: none; padding: 5px 8px; }}
QTabWidget::pane {{ border: none; border-top: 1px solid {LINE}; }}
QTabBar::tab {{ color: {MUTED}; padding: 8px 14px; border-bottom: 2px solid transparent; }}
QTabBar::tab:selected {{ color: {TEXT}; border-color: {ACCENT}; }}
QScrollBar {{ background: transparent; border: none; }}
QScrollBar:vertical {{ width: 10px; }}
QScrollBar:horizontal {{ height: 10px; }}
QScrollBar::handle {{
    background: {DISABLED}; border-radius: 3px; margin: 2px; min-height: 24px; min-width: 6px; }}
QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; border: none; background: transparent; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
"""
