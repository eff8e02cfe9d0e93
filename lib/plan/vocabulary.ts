/**
 * 256 words of four letters. Each is one token, with or without a leading space, in the GPT-2,
 * SmolLM2, T5, cl100k and o200k vocabularies. The fixed width makes a prompt's byte length
 * proportional to its token count.
 */
export const DEFAULT_VOCABULARY: string[] = `
  that with from have this will they more said your were been like them year some
  when than over also part time what just into work only play back most know need
  want even make then look very does down many call well much such long show good
  made last used same game here take hand high help sign find team lead read real
  fact both each head life pass turn feel best must open post come week form next
  mark hard test rest full care case less list home left data main keep plan camp
  name four move near free book away days tell talk view word cost give kind mean
  past line grow ever sing news hour deal side hold city once done body seen fund
  went love sent five land face area mind food half else true type live self room
  fall step stop pick wind mass pack foot item file upon text code page port rate
  walk site size easy soon host role ball film stay card cell sold soft held late
  deep base link pull ways bill tool felt road gets vote fast goal wide slow path
  date fair draw dark town poll sort bank safe cast wall term ones door club paid
  load note star song uses cool save laws sell fine feed gone send gold rock rule
  arch mill jobs park wait ship band blog spot thus blue hair mode cook drop rank
  onto wild unit edit jump beat gain rise runs push born join cold core roll copy
`.trim().split(/\s+/);

/** A word and the space after it. */
export const WORD_BYTES = 5;
