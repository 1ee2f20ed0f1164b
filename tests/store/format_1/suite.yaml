name: kept
slices: [topic]
models:
  main: {python: "kept_model:Marks", model: marks}
judges:
  quality: {criteria: {helpful: Was it helpful?}}
  steady: {criteria: {clear: Was it clear?}, trials: 3}
  slow: {kind: condition, fails_when: "ms > 1000"}
