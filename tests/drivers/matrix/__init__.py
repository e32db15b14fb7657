"""The real-driver matrix. `../run` installs what it needs and starts it."""
