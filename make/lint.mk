# Formatting and linting, of every file or, with SINCE=COMMIT, of those that differ from that commit.
.PHONY: lint format
lint: ## Run clang-format, clang-tidy, ruff, mypy, ShellCheck and the check of layers (SINCE=COMMIT: on changed files)
	@tools/lint check '$(SINCE)' $(LANGUAGE) $(WARNINGS) $(INCLUDES) $(PJRT_INCLUDES) -Itests -Ibench $(PATHS)

format: ## Reformat the C and the Python (SINCE=COMMIT: only changed files)
	@tools/lint format '$(SINCE)'
