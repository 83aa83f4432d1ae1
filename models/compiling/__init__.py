"""From a model's log-density to code that nutpie can run: natively and cached, or publicly."""
