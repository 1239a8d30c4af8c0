"""The study's checks that a finding holds across classrooms and repeats."""
