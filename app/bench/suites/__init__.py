"""The benchmark suites. Each is a function that takes `BenchOptions` and yields `Measurement`s."""
