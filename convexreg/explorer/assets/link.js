// Keeps the controls' values in the address, so that Back, Reload and a shared link restore them.

// Browsers refuse more than about 100 changes of address in 10 seconds, which a drag can reach.
const BURST = 40;
const REFILL_MS = 200;

class Link {
  constructor(restore) {
    Object.assign(this, { spare: BURST, unsaved: null });
    const follow = () => restore(new URLSearchParams(this.unsaved ?? location.hash.slice(1)));
    addEventListener("hashchange", () => {
      this.unsaved = null;
      follow();
    });
    // After Back a browser may put values of its own into the controls, just before this event.
    addEventListener("pageshow", follow);
    // WebKit resets the controls later still, so their defaults are made what they hold now.
    addEventListener("pagehide", () => {
      for (const input of document.querySelectorAll("input")) {
        Object.assign(input, { defaultChecked: input.checked, defaultValue: input.value });
      }
    });
    setInterval(() => {
      this.spare = Math.min(this.spare + 1, BURST);
      this.write();
    }, REFILL_MS);
    follow();
  }

  save(state) {
    this.unsaved = String(new URLSearchParams(state));
    this.write();
  }

  write() {
    if (this.unsaved === null || !this.spare) return;
    this.spare -= 1;
    history.replaceState(null, "", `#${this.unsaved}`);
    this.unsaved = null;
  }
}

// A number from the address, or null where it is missing or mistyped.
function numberIn(state, name) {
  const value = Number(state.get(name)?.replace(" ", "+") || NaN); // an address spells + as a space
  return Number.isFinite(value) ? value : null;
}
