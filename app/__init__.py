"""The command line, the window, and the workflows and files behind them."""
