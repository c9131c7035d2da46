"""Programs that other people wrote for Taichi. None of their code is kept here."""
