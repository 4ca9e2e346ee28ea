// Keys, blurring and late parts of a page. It runs before the first paint, so no text flashes.
const root = document.documentElement;
root.classList.toggle("blurred", localStorage.getItem("blur") === "1");

function showBlur() {
  document.querySelector("[data-blur]")?.setAttribute("aria-pressed", root.classList.contains("blurred"));
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing) return;
  const { target, key } = event;
  if (target.matches("input:not([type=checkbox]), textarea, select")) {
    if (key === "Escape") target.blur();
    // Enter would press the form's first button, which confirms.
    if (key === "Enter" && target.dataset.submits) {
      event.preventDefault();
      if (target.value) document.getElementById(target.dataset.submits).click();
    }
    return;
  }
  if (key === "Enter" && target.matches("[type=checkbox]")) return event.preventDefault();
  // A layout without Latin letters, or with digits behind Shift, goes by the key's place.
  const name = /^[a-z0-9]$/i.test(key) ? key : event.code.replace(/^(Key|Digit)/, "");
  const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === name.toLowerCase());
  if (!control || control.closest("[inert]") || document.querySelector("dialog[open]")) return;
  event.preventDefault();
  if (control.matches("input:not([type=checkbox])")) control.focus();
  else control.click();
});

addEventListener("click", (event) => {
  const control = (name) => event.target.closest(`[data-${name}]`);
  if (control("confirm") && !confirm(control("confirm").dataset.confirm)) event.preventDefault();
  if (control("blur")) {
    localStorage.setItem("blur", root.classList.toggle("blurred") ? "1" : "0");
    root.classList.remove("revealed");
    showBlur();
  }
  if (control("reveal")) root.classList.toggle("revealed");
  event.target.closest(".text")?.classList.add("shown");
  if (control("back") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

// Nobody reads a case in less than this, so a key that comes sooner was meant for the one before.
const GLANCE_MS = 300;
let lastCase;

function waitForGlance() {
  const choices = document.querySelector("[data-case]");
  if (choices && lastCase && choices.dataset.case !== lastCase) {
    choices.inert = true;
    setTimeout(() => (choices.inert = false), GLANCE_MS);
  }
  lastCase = choices?.dataset.case ?? lastCase;
}

function arrived() {
  waitForGlance();
  root.classList.remove("revealed");
  showBlur();
  // Reloading the answer to an edit must not send the edit again.
  const instead = document.querySelector("[data-reloads-as]")?.dataset.reloadsAs;
  if (instead) history.replaceState(history.state, "", instead);
  for (const part of document.querySelectorAll("[data-load]")) load(part);
}

async function load(part) {
  const answer = await ask(part.dataset.load);
  if (answer.problem || answer.signIn) part.textContent = answer.problem ?? "Sign in again to see this.";
  else part.replaceChildren(...answer.page.body.childNodes);
}

// An empty queue looks for work, through outages too, and keeps what the page has been saying.
async function lookForWork() {
  const waiting = document.querySelector("[data-reload]");
  const answer = waiting && !sending && (await ask("/review"));
  if (answer && waiting.isConnected && !sending) {
    const said = document.querySelector("main > .problem");
    if (answer.signIn) location.assign("/review");
    else if (answer.problem) waiting.querySelector("p").textContent = answer.problem;
    else if (answer.page.querySelector("[data-reload]")) {
      for (const part of ["[data-reload] p", ".heading p"]) document.querySelector(part).replaceWith(answer.page.querySelector(part));
    } else {
      show(answer);
      if (said) document.querySelector(".heading").after(said);
    }
  }
  setTimeout(lookForWork, 3000);
}

addEventListener("DOMContentLoaded", () => {
  arrived();
  setTimeout(lookForWork, 3000);
});
