"""One widget a tab. Each draws a snapshot and asks the app for changes."""
