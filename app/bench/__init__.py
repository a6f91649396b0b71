"""Every benchmark, on one harness. To add a suite, write its module in `suites` and give it a line here."""

SUITES = {
    "speed": "speed:run",
    "quality": "quality:run",
    "window": "uncomb.app.ui.benchmarks.window:run",
    "gpu": "gpu:run",
    "matrix": "uncomb.app.workflows.benchmarks.matrix:run",
    "sizes": "speed:run_sizes",
    "scaling": "uncomb.app.workflows.benchmarks.scaling:run",
    "batch": "uncomb.app.workflows.benchmarks.batch:run",
    "simulator": "uncomb.app.workflows.benchmarks.simulator:run",
    "rig": "uncomb.app.workflows.benchmarks.rig:run",
    "alignment": "uncomb.app.workflows.benchmarks.alignment:run",
    "capture": "uncomb.app.workflows.benchmarks.capture:run",
    "dataset-open": "uncomb.app.workflows.benchmarks.dataset_open:run",
    "dataset-kills": "uncomb.app.workflows.benchmarks.dataset_kills:run",
    "contact-sheet": "uncomb.app.ui.benchmarks.contact_sheet:run",
    "training": "uncomb.app.workflows.benchmarks.training:run",
    "fusion": "fusion:run",
    "mosaic": "mosaic:run",
    "recording": "uncomb.app.ui.benchmarks.recording:run",
    "oct": "oct:run",
    "stalls": "uncomb.app.ui.benchmarks.stalls:run",
    "soak": "uncomb.app.ui.benchmarks.soak:run",
}
"""Each suite's name on the command line, and its function as "module:function" within `suites`."""
