"""From a kernel's expression to a program, and data bound to that program."""
