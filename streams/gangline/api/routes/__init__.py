"""The routes. The server loads every module here."""
