"""The Train workspace."""

from pathlib import Path

from PySide6.QtWidgets import QHBoxLayout, QSizePolicy, QStackedWidget, QVBoxLayout

from uncomb.app.ui.page import Context, Page
from uncomb.app.ui.theme import Tone
from uncomb.app.ui.widgets.buttons import Button, advise
from uncomb.app.ui.widgets.controls import bar, label, pack, plain_tip
from uncomb.app.ui.widgets.forms import Panel
from uncomb.app.ui.widgets.image_view import ImageView
from uncomb.app.ui.workspaces.train.board import Board
from uncomb.app.ui.workspaces.train.form import Form
from uncomb.app.workflows.training.kind import Request
from uncomb.app.workflows.training.kinds import load_kind
from uncomb.app.workflows.training.process import Status, TrainingProcess
from uncomb.app.workflows.training.run import unfinished_request

_LAST_OUTPUT = "train/output"


class TrainPage(Page):
    """The workspace that starts, follows and stops a training run."""

    refresh_ms = 200

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.process: TrainingProcess | None = None
        self._unfinished: Request | None = None
        self._has_ended = False
        self.form, self.board, self._welcome = Form(context), Board(), ImageView()
        self.verdict = label(wrap=True)
        self.start, self.stop = Button("Start", self._start), Button("Stop", self._stop)
        self.resume = Button("Resume", self._resume)
        self.use, self.evaluate = Button("Use in Live", self._use), Button("Evaluate", self._evaluate)
        self._lay_out()
        self._find_unfinished()
        self.refresh()

    def _lay_out(self) -> None:
        self._stack = QStackedWidget()
        self._stack.addWidget(self._welcome)
        self._stack.addWidget(self.board)
        strip = bar("strip", self.verdict, self.evaluate, self.use, self.resume, self.stop, self.start)
        self.verdict.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        panel = Panel()
        panel.add(self.form)
        pack(QHBoxLayout(self), pack(QVBoxLayout(), self._stack, strip), panel)

    def entered(self) -> None:
        self.form.look_again()
        self.context.notices.withdraw("train")

    def left(self) -> None:
        # It goes on polling, to tell of the end on whichever page the user then is.
        if self.unfinished_work():
            self.timer.start()

    def refresh(self) -> None:
        process = self.process
        status = process.status if process else Status(ended=True)
        if process:
            self.board.show_status(status, _title(status))
            if status.ended and not self._has_ended:
                self._end(process.request, status)
        result, running = status.result if status.ended else None, not status.ended
        self.form.setEnabled(not running)
        self.start.setEnabled(self.form.data is not None)
        self.stop.setEnabled(not status.stopping)
        is_live = process is not None and load_kind(process.request.kind).page == "live"
        shown = {
            self.use: result is not None,
            self.evaluate: result is not None and is_live,
            self.resume: not running and self._unfinished is not None,
            self.start: not running,
            self.stop: running,
        }
        for button, visible in shown.items():
            button.setVisible(visible)
        if result and result.recommended:
            next_step = self.use
        else:
            next_step = (
                self.resume if self._unfinished else self.start if self.form.data else self.form.choose
            )
        advise(next_step, *shown, self.form.choose)

    def unfinished_work(self) -> str:
        return "Training is running." if self.process and not self.process.status.ended else ""

    def shut_down(self) -> None:
        self.timer.stop()
        if self.process:
            self.process.close()

    def _start(self) -> None:
        if request := self.form.take_request():
            self._launch(request, restart=True)

    def _resume(self) -> None:
        if self._unfinished:
            self._launch(self._unfinished, restart=False)

    def _stop(self) -> None:
        if self.process:
            self.process.stop()

    def _launch(self, request: Request, restart: bool) -> None:
        self.process, self._has_ended = TrainingProcess(request, restart), False
        self.context.preferences.set(_LAST_OUTPUT, str(request.output))
        self.context.preferences.save()
        self.context.notices.withdraw("train")
        self.board.begin(load_kind(request.kind).score_title)
        self._stack.setCurrentWidget(self.board)
        self._tell(f"{request.method} on {request.data.name}. You can use the other pages meanwhile.")
        self.refresh()

    def _end(self, request: Request, status: Status) -> None:
        self._has_ended, result = True, status.result
        self.start.setText("Train again")
        self._find_unfinished()
        text, tone = status.fault or status.activity, Tone.FAULT if status.fault else Tone.NEUTRAL
        if result:
            tone = Tone.GOOD if result.recommended else Tone.WARNING
            text = f"{result.verdict}\nSaved as {request.output.name}"
            page = load_kind(request.kind).page
            name = "Live" if page == "live" else page.upper()
            self.use.setText(f"Use in {name}" if result.recommended else f"Try in {name} anyway")
        self._tell(text, tone, str(request.output))
        if not self.isVisible():
            self.timer.stop()
            show = ("Show", lambda: self.context.show_page("train"))
            self.context.notices.post(f"Training has ended. {text}", tone, show, "train", stays=True)

    def _find_unfinished(self) -> None:
        last = self.context.preferences.get(_LAST_OUTPUT, "")
        self._unfinished = request = unfinished_request(Path(last)) if last else None
        if request:
            detail = f"Resume goes on with {request.method} on {request.data.name}, from its last checkpoint."
            self._welcome.show_message("A run was cut short", detail)
        else:
            self._welcome.show_message(
                "Train a model on your own data", "Choose the data and a method, and press Start."
            )

    def _tell(self, text: str, tone: Tone | None = None, tip: str = "") -> None:
        self.verdict.tell(text, tone)
        self.verdict.setToolTip(plain_tip(tip))

    def _use(self) -> None:
        if self.process:
            request = self.process.request
            page, model = load_kind(request.kind).page, str(request.output.absolute())
            if page == "live":
                self.context.session.method = model
            self.context.preferences.set("live/method" if page == "live" else f"{page}/model", model)
            self.context.show_page(page)

    def _evaluate(self) -> None:
        if self.process:
            self.context.preferences.set("evaluate/dataset", str(self.process.request.data))
            self.context.preferences.set("evaluate/model", str(self.process.request.output))
            self.context.show_page("evaluate")


def _title(status: Status) -> str:
    if not status.ended:
        return "Stopping" if status.stopping else status.activity
    if status.fault:
        return "Training failed"
    if status.result is None or status.result.stopped:
        return "Stopped"
    return "Trained" if status.result.recommended else "Finished, with no proven gain"
