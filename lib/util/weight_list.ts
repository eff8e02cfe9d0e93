/** Splits `NAME[=WEIGHT],…`. A name may contain "=" if a weight follows. The default weight is 1. */
export function splitWeightList(text: string): [name: string, weight: string][] {
  return text.split(",").map((part) => {
    const [, name, weight = "1"] = /^([^]*?)(?:=([^=]*))?$/.exec(part)!;
    return [name.trim(), weight.trim()];
  });
}
