"use strict";

const globals = ["Buffer", "console", "process", "setTimeout"].map((name) => [name, "readonly"]);

module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { sourceType: "commonjs", globals: Object.fromEntries(globals) } },
];
