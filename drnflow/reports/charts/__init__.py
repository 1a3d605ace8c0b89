"""What each chart shows. The page draws a chart as SVG, and `Run.plot_*` with matplotlib."""
