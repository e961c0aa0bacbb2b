from hedgerow.cli import app

app(prog_name="hedgerow")
