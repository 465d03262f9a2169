# Uses the uv on the PATH, or installs one into .tools/ with pip.
UV := $(shell command -v uv || echo .tools/bin/uv)

.PHONY: links demo test slow calibrate lint gallery bench

demo: links | $(UV)
	$(UV) run bayeszoo lectures

test: links | $(UV)
	$(UV) run pytest -n 2 --dist loadgroup

slow: | $(UV)
	$(UV) run pytest -n 2 --dist loadgroup -m slow

calibrate: | $(UV)
	$(UV) run pytest -n 2 -m calibration -rP

lint: links | $(UV)
	$(UV) run ruff check .
	$(UV) run ruff format --check .
	$(UV) run mypy -p bayeszoo
	PYTHONPATH=.links $(UV) run lint-imports --no-cache --no-logo

# Editors and linters cannot follow the directory mapping in pyproject.toml, so they read these links.
links:
	@rm -rf .links && mkdir -p .links/bayeszoo
	@ln -s $(addprefix ../../,$(wildcard app/*) inference models reports) .links/bayeszoo

bench: | $(UV)
	$(UV) run --group bench python benchmarks/interfaces.py
	$(UV) run --group bench python benchmarks/first_run.py
	$(UV) run --group bench python benchmarks/samplers.py --seconds 3 --least 6
	$(UV) run --group bench python benchmarks/exact.py

gallery: | $(UV)
	$(UV) run python reports/gallery/draw.py

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
