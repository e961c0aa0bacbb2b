"""The steps that a batch goes through, one to a file. `Pipeline` lists them in order."""
