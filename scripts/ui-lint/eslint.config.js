import js from "@eslint/js";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the browser's globals, and checks this.
      "no-undef": "off",
      eqeqeq: "error",
      "no-console": "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      "max-lines": ["error", 400],
      "no-restricted-properties": [
        "error",
        ...MARKUP.map((property) => ({ property, message: "Build nodes with lib/dom.js." })),
      ],
    },
  },
];
