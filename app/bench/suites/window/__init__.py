"""The suites that drive the real window. A child's script imports only what the window itself would."""

# It sets PySide up, which has to happen before any of these modules imports PySide.
import uncomb.app.ui  # noqa: F401
