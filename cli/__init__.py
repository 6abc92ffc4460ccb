"""Arguments and printing. Commands import what they run lazily, so that start-up stays quick."""
