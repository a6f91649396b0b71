from tests.app.small_simulator import small_simulated_rig


def test_a_minimised_window_stops_restoring_and_keeps_recording(open_window, monkeypatch):
    app = open_window(small_simulated_rig(monkeypatch))
    live = app.page("live")
    app.wait(lambda: live.shown)
    app.press("F8")
    recording = app.session.recording
    app.window.showMinimized()
    app.wait(lambda: not live.timer.isActive())

    def record_more():
        frames = recording.progress().frames
        app.wait(lambda: recording.progress().frames > frames + 10)
        return live.engine.newest()

    app.wait(lambda: record_more() is record_more())
    before = live.shown
    app.window.showNormal()
    app.wait(lambda: live.shown is not before and not live.view.message[0])
