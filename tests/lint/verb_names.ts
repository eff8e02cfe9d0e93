// A `deno lint` plugin: the name of an exported function starts with a verb. Add a missing verb here.
const VERBS = new Set(
  `abort accept accepts acquire add allocate allows analyze append appends apply approximate assert
  assign attach attribute await bind buffer build bundle calculate calibrate call can cancel capitalize
  capture check choose clamp classify clear close collect combine compare compile compress compute
  configure connect contains convert copy count create decode define delete derive describe detect
  diagnose dispatch download draw edit embed emit enable encode ensure escape estimate evaluate exceeds
  execute expand expect explain export extract fetch fill filter finalize find flush fold format
  generate get group handle has hash import includes infer inject insert inspect install interpolate is
  iterate join label limit link list listen load log map mark mask match matches measure merge migrate
  mix monitor mount move needs normalize open pair parse passes peek pin plan poll post preflight prepare
  prepend print probe prompt prune publish query rank read rebuild receive record redact redraw register
  reject release remove rename render replace report require rerun reset resolve restore retry revive round run salt
  sample sanitize save scale scan schedule search select send serialize serve set should show sign
  simulate sleep sort spawn split start stop store stream strip submit sum summarize supports throw to
  tokenize track translate trim truncate unwatch update upload uses validate verify visit wait warm watch
  wrap write`.split(/\s+/),
);

export default {
  name: "runbind",
  rules: {
    "verb-names": {
      create(context) {
        const checkName = (node) => {
          const [firstWord] = /^[a-z]*/.exec(node.name);
          if (VERBS.has(firstWord)) return;
          context.report({
            node,
            message: `the exported function ${node.name} must start with a verb`,
          });
        };
        return {
          "ExportNamedDeclaration > FunctionDeclaration": ({ id }) => checkName(id),
          "ExportNamedDeclaration > VariableDeclaration > VariableDeclarator": ({ id, init }) => {
            if (init?.type.endsWith("FunctionExpression")) checkName(id);
          },
        };
      },
    },
  },
};
