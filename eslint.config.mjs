import js from "@eslint/js";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  {
    files: ["crates/**/*.js"],
    languageOptions: { sourceType: "script" },
    rules: {
      // The files share one scope, and tsc sees them together.
      "no-undef": "off",
      // Text from the fabric must never be parsed as markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({ property })),
      ],
      eqeqeq: "error",
      "prefer-const": "error",
    },
  },
];
