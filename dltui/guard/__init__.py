"""Running the user's code for a measurement, so that it trains nothing and changes no file that was there before."""
