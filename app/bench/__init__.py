"""Every benchmark, on one harness. To add a suite, write its module in `suites` and give it a line here."""

SUITES = {
    "speed": "speed:run",
    "quality": "quality:run",
    "warnings": "checks:run",
    "window": "window.live:run",
    "gpu": "gpu:run",
    "matrix": "matrix:run",
    "sizes": "speed:run_sizes",
    "scaling": "scaling:run",
    "batch": "batch:run",
    "simulator": "rig:run_simulator",
    "rig": "rig:run",
    "alignment": "alignment:run",
    "capture": "dataset:run_capture",
    "dataset-open": "dataset:run_open",
    "dataset-kills": "dataset:run_kills",
    "contact-sheet": "window.contact_sheet:run",
    "training": "training:run",
    "fusion": "fusion:run",
    "mosaic": "mosaic:run",
    "recording": "window.live:run_recording",
    "oct": "oct:run",
    "stalls": "window.stalls:run",
    "soak": "window.soak:run",
}
"""Each suite's name on the command line, and its function as "module:function" within `suites`."""
