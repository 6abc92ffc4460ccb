"""Model, privacy accounting, cryptography and messages. Imports no other Forewarn package."""
