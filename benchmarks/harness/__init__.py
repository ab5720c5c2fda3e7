"""How things are timed, checked and printed. Nothing here knows a particular benchmark."""
