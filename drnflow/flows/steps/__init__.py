"""A job's stages: resolve settings, load prices, build history, plan, make forecasts, save."""
