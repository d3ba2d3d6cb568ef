const { directed, documents } = JSON.parse(document.getElementById("data").textContent);
const [menu, search, shown, list, more, pane] =
  ["document", "search", "shown", "facts", "more", "text"].map((id) => document.getElementById(id));
const AT_ONCE = 200;
const SOURCES = { cited: "the model's evidence", nearest: "nearest sentences, not the model's evidence" };
let characters, nodes, facts, matching;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Offsets count characters, where a string's own count UTF-16 units.
function showText(layers) {
  const classes = characters.map(() => "");
  for (const [name, spans] of layers) {
    for (const [start, end] of spans) for (let at = start; at < end; at++) classes[at] += ` ${name}`;
  }
  const parts = document.createDocumentFragment();
  for (let start = 0, end = 0; start < characters.length; start = end) {
    while (end < characters.length && classes[end] === classes[start]) end++;
    const text = characters.slice(start, end).join("");
    parts.append(classes[start] ? element("mark", classes[start].trim(), text) : text);
  }
  pane.replaceChildren(parts);
  const first = pane.querySelector(".evidence") ?? pane.querySelector("mark");
  pane.scrollTop = first ? first.offsetTop - pane.clientHeight / 3 : 0;
}

function otherNames([name, , spans]) {
  const names = new Set(spans.map(([start, end]) => characters.slice(start, end).join("")));
  names.delete(name);
  return names.size && `${name} is also: ${[...names].join(", ")}`;
}

function item([head, label, tail, confidence, source, evidence]) {
  const [[headName, headType, headSpans], [tailName, tailType, tailSpans]] = [nodes[head], nodes[tail]];
  const sign = directed ? "→" : "–";
  const about = [headType && tailType && `${headType} ${sign} ${tailType}`, confidence?.toFixed(2), SOURCES[source]];
  about.push(otherNames(nodes[head]), otherNames(nodes[tail]));
  const button = element(
    "button", "", element("b", "", element("bdi", "", headName)), ` ${sign} ${label} ${sign} `,
    element("b", "", element("bdi", "", tailName)), element("span", "quiet", about.filter(Boolean).join(" · ")),
  );
  button.ariaPressed = false;
  button.addEventListener("click", () => {
    for (const other of list.querySelectorAll("button")) other.ariaPressed = other === button;
    showText([[`evidence ${source}`, evidence], ["head", headSpans], ["tail", tailSpans]]);
  });
  return element("li", "", button);
}

function showMore() {
  list.append(...matching.slice(list.children.length, list.children.length + AT_ONCE).map(item));
  more.hidden = list.children.length === matching.length;
  shown.textContent = `${matching.length} of ${facts.length} facts. Choose one to see it in the text.`;
}

function showFacts() {
  const words = fold(search.value).split(" ");
  matching = facts.filter(([head, label, tail]) => {
    const text = fold(`${nodes[head][0]} ${label} ${nodes[tail][0]}`);
    return words.every((word) => text.includes(word));
  });
  list.replaceChildren();
  showMore();
}

function showDocument() {
  let text;
  [, text, nodes, facts] = documents[menu.selectedIndex] ?? ["", "", [], []];
  characters = Array.from(text);
  showText([]);
  showFacts();
}

for (const [title, , , found] of documents) menu.add(new Option(`${title} (${found.length})`));
menu.addEventListener("change", showDocument);
search.addEventListener("input", showFacts);
more.addEventListener("click", showMore);
showDocument();
