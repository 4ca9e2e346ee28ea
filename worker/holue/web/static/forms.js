// Sends forms without leaving the page, so that a refusal, an outage or an ended sign-in loses nothing.
const left = new Map(); // pages with what was typed in them, for the Back button, by their place in the history
let sending = false;
history.replaceState(Math.random(), "");

// Gives a page, a problem in plain words, or the form for signing in. The server has escaped everything.
async function ask(address, options = {}) {
  try {
    const response = await fetch(address, { ...options, headers: { Accept: "text/html" } });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const answer = { page, address: response.url, status: response.status, signIn: page.querySelector("#sign-in") };
    const unknown = !response.ok && !page.querySelector("main") ? `The answer was the error ${response.status}. Try again.` : undefined;
    return { ...answer, problem: page.querySelector("[data-refused] .problem")?.textContent ?? unknown };
  } catch {
    return { problem: "The service cannot be reached just now. What you typed is still here, so try again." };
  }
}

function show({ page, address }) {
  const isAnother = new URL(address).pathname !== location.pathname || page.title !== document.title || page.querySelector(".publish");
  const old = { body: document.body, title: document.title, top: scrollY };
  document.body = page.body;
  document.title = page.title;
  if (isAnother) {
    left.set(history.state, old);
    if (left.size > 5) left.delete(left.keys().next().value);
  }
  history[isAnother ? "pushState" : "replaceState"](Math.random(), "", address);
  (document.querySelector("[autofocus]") ?? document.querySelector("main")).focus({ preventScroll: true });
  scrollTo(0, 0);
  document.querySelector("[data-shown]")?.scrollIntoView({ block: "nearest" });
  arrived();
  nameActions();
}

// Tells apart the fields of a page. A box among several of one name goes by its value.
function placeOf(field) {
  return JSON.stringify([field.form?.getAttribute("action"), field.name, field.type === "checkbox" && field.value]);
}

// Puts what was typed in an old copy of a page into a new one, if both show the same state.
function retype(old, fresh) {
  const marks = (field) => field.form && String(new FormData(field.form).getAll("seen"));
  const fields = (body) => [...body.querySelectorAll("input:not([type=hidden], [type=file]), select, textarea")];
  const typed = Map.groupBy(fields(old), placeOf);
  for (const field of fields(fresh)) {
    const before = typed.get(placeOf(field))?.shift();
    if (before && marks(before) === marks(field)) Object.assign(field, { value: before.value, checked: before.checked });
  }
}

addEventListener("popstate", async () => {
  const old = left.get(history.state);
  left.clear();
  if (!old) return location.reload();
  let body = old.body;
  // A user's text may have been erased meanwhile, so a page that shows one is fetched again.
  if (body.querySelector(".text, .context, [data-forget]")) {
    const answer = await ask(location.href);
    if (answer.problem || answer.signIn) return location.reload();
    body = answer.page.body;
    if (!old.body.querySelector("[data-forget]")) retype(old.body, body);
  }
  [document.body, document.title] = [body, old.title];
  scrollTo(0, old.top);
  if (body !== old.body) arrived();
  nameActions();
});

addEventListener("pageshow", (event) => event.persisted && location.reload());

// A button that publishes the chosen classes names the most severe of their actions.
function nameActions() {
  for (const tag of document.querySelectorAll("[data-at-least]")) {
    const chosen = [...tag.closest("form").querySelectorAll("option:checked")].map((each) => each.dataset.action);
    const action = ["block", "flag", "allow"].find((each) => [tag.dataset.atLeast, ...chosen].includes(each));
    Object.assign(tag, { className: `tag ${action}`, textContent: action });
  }
}

addEventListener("DOMContentLoaded", nameActions);
addEventListener("change", nameActions);

function complain(form, words) {
  const line = Object.assign(document.createElement("p"), { className: "problem refusal", role: "alert", textContent: words });
  form.before(line);
  line.scrollIntoView({ block: "center" });
}

function takeToken(page) {
  const token = page.querySelector("[name=csrf]")?.value;
  for (const field of token ? document.querySelectorAll("[name=csrf]") : []) field.value = token;
  return token;
}

// Resolves to whether they have signed in.
function signInAgain(form) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  dialog.ariaLabel = "Sign in";
  form.querySelector(".problem").textContent = "Your sign-in has ended. Sign in, and what you sent will be carried out.";
  dialog.append(form);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.remove() ?? dialog.returnValue === "done"));
    dialog.addEventListener("submit", async (event) => {
      event.preventDefault();
      event.stopPropagation();
      const answer = await ask("/sign-in?next=/try", { method: "POST", body: new URLSearchParams(new FormData(form)) });
      const problem = answer.problem ?? answer.signIn?.querySelector(".problem").textContent;
      if (problem) form.querySelector(".problem").textContent = problem;
      else dialog.close(takeToken(answer.page) && "done");
    });
  });
}

async function showProgress(box) {
  while (await new Promise((resolve) => setTimeout(() => resolve(box.isConnected), 700))) {
    const answer = await ask("/progress");
    if (answer.page && !answer.problem && !answer.signIn) box.replaceChildren(...answer.page.body.children);
  }
}

async function send(form, button) {
  // By attribute, since a field named `action` hides the form's own.
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.pathname;
  const post = () => {
    const fields = new FormData(form, button);
    return ask(address, { method: "POST", body: form.enctype.includes("multipart") ? fields : new URLSearchParams(fields) });
  };
  let answer = await post();
  if (answer.signIn) {
    if (!(await signInAgain(answer.signIn))) return complain(form, "Your sign-in has ended, so that was not carried out.");
    answer = await post();
  } else if (answer.status === 403 && takeToken(answer.page)) answer = await post(); // they signed in again in another tab
  if (answer.problem) complain(form, answer.problem);
  else show(answer);
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post" || form.matches("#sign-in, header form")) return;
  event.preventDefault();
  if (sending) return; // a second key pressed before the next page arrives must not decide anything
  root.classList.toggle("sending", (sending = true));
  document.querySelector(".refusal")?.remove();
  const box = Object.assign(document.createElement("div"), { id: "progress", className: "card", role: "status" });
  if ("progress" in document.body.dataset) showProgress(document.body.appendChild(box));
  try {
    await send(form, event.submitter);
  } finally {
    box.remove();
    root.classList.toggle("sending", (sending = false));
  }
});
