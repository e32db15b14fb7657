"use strict";

const globals = ["console", "performance", "process", "setTimeout"].map((name) => [name, "readonly"]);

module.exports = [
  require("@eslint/js").configs.recommended,
  { languageOptions: { sourceType: "commonjs", globals: Object.fromEntries(globals) } },
];
