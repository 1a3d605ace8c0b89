"""The run folder: its schemas, manifest, fits and inputs."""
