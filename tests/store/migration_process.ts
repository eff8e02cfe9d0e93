// Opens the store at argument 1 with one extra migration, for migrations_test.ts. In the middle of
// that migration it prints a line, and then blocks until stdin is closed.
import { openDatabase } from "../../lib/store/database.ts";
import { MIGRATIONS } from "../../lib/store/migrations.ts";

const version = MIGRATIONS.length + 1;
const database = openDatabase(Deno.args[0], [...MIGRATIONS, {
  version,
  apply(connection) {
    // Exceeding the page cache makes SQLite write uncommitted pages to the database file.
    connection.exec(`
      PRAGMA cache_size = 1;
      ALTER TABLE runs ADD COLUMN padding BLOB;
      UPDATE runs SET padding = zeroblob(200000);
    `);
    console.log("migrating");
    Deno.stdin.readSync(new Uint8Array(1));
  },
}]);
console.log("opening");
database.query("SELECT 1");
