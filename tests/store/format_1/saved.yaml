models:
  hosted: {base_url: "http://127.0.0.1:9/v1", model: judge-a}
judges:
  polite: {criteria: {polite: Was it polite?}}
