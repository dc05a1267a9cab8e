version: 1
kubernetesVersion: [1.30, "1.34"]
nodeName: cp1
ignore: [unknown-field]
schemas: [policy.json]
exclude: [rejected.yaml]
strict: true
