"""Times Octavo beside other interpreters. Run it with `./dev bench`."""
