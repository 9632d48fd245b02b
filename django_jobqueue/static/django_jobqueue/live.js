// Keeps a page current: reloads it in the background and swaps the parts marked data-live.
'use strict';
{
    const zone = encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone || '');
    const knewZone = document.cookie.split('; ').includes(`jobqueue_zone=${zone}`);
    document.cookie = `jobqueue_zone=${zone}; path=/; max-age=31536000; SameSite=Lax`;

    // An answer that takes longer leaves the page out of date, even if it still comes.
    const PATIENCE = 5000;

    let pressing = false;
    let heldBack = false;

    function warn(id, applies) {
        document.getElementById(id)?.toggleAttribute('hidden', !applies);
    }

    // The CSRF token is masked afresh in each response.
    function content(element) {
        const copy = element.cloneNode(true);
        copy.querySelectorAll('[name=csrfmiddlewaretoken]').forEach((input) => input.remove());
        return copy.outerHTML;
    }

    function holdsSelectedText(element) {
        const selection = getSelection();
        return !selection.isCollapsed && element.contains(selection.anchorNode);
    }

    // Changes only the nodes that differ, so that focus, scrolling and hovering survive.
    function morph(old, fresh) {
        if (old.nodeName !== fresh.nodeName || old.getAttribute?.('formaction') !== fresh.getAttribute?.('formaction')) {
            old.replaceWith(fresh);
        } else if (old.nodeType !== Node.ELEMENT_NODE) {
            if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
        } else {
            const follows = 'follow' in old.dataset && old.scrollHeight - old.scrollTop - old.clientHeight < 20;
            for (const name of old.getAttributeNames()) {
                if (!fresh.hasAttribute(name)) old.removeAttribute(name);
            }
            for (const {name, value} of fresh.attributes) {
                if (old.getAttribute(name) !== value) old.setAttribute(name, value);
            }
            const [had, has] = [[...old.childNodes], [...fresh.childNodes]];
            has.forEach((child, index) => (had[index] ? morph(had[index], child) : old.append(child)));
            had.slice(has.length).forEach((child) => child.remove());
            if (follows) old.scrollTop = old.scrollHeight;
        }
    }

    function update(old, fresh) {
        if (!old || !fresh || content(old) === content(fresh)) return;
        if (holdsSelectedText(old)) heldBack = true;
        else morph(old, fresh);
    }

    function rowsById(form) {
        const rows = [...form.querySelectorAll('#result_list tbody tr')];
        return new Map(rows.map((row) => [row.querySelector('.action-select')?.value ?? row.querySelector('a')?.href, row]));
    }

    // While something is selected the rows stay where they are, so an action hits what was ticked.
    function updateList(form, freshForm) {
        const [rows, freshRows] = [rowsById(form), rowsById(freshForm)];
        const sameRows = [...rows.keys()].join() === [...freshRows.keys()].join();
        const busy = form.querySelector('.action-select:checked, .actions select:focus') || holdsSelectedText(form);
        if (sameRows || busy) {
            heldBack ||= !sameRows;
            for (const [id, row] of rows) {
                const cells = [...(freshRows.get(id)?.cells ?? [])];
                row.classList.toggle('jq-gone', !cells.length);
                cells.forEach((cell, index) => {
                    if (!cell.matches('.action-checkbox')) update(row.cells[index], cell);
                });
            }
            update(form.querySelector('.paginator'), freshForm.querySelector('.paginator'));
            return;
        }
        const action = form.elements.action?.value;
        const scrolled = form.querySelector('.results')?.scrollLeft ?? 0;
        form.replaceChildren(...freshForm.childNodes);
        form.querySelector('.results')?.scrollTo(scrolled, 0);
        if (action && form.elements.action) form.elements.action.value = action;
        const boxes = form.querySelectorAll('tr input.action-select');
        if (boxes.length) window.Actions?.(boxes);
    }

    async function refresh(url) {
        const response = await fetch(url, {headers: {'X-Jobqueue-Refresh': '1'}, signal: AbortSignal.timeout(30000)});
        // A redirect is the login page, or a page of the list that no longer exists.
        if (!response.ok || response.redirected) throw new Error(response.statusText);
        const page = new DOMParser().parseFromString(await response.text(), 'text/html');
        if (pressing) return;
        heldBack = false;
        document.querySelectorAll('[data-live]').forEach((part) => update(part, page.getElementById(part.id)));
        const [form, freshForm] = [document, page].map((root) => root.getElementById('changelist-form'));
        if (form && freshForm) updateList(form, freshForm);
        warn('jq-held', heldBack);
    }

    // Ends early when the tab comes back into view, because a hidden page is not refreshed.
    function pause(milliseconds) {
        return new Promise((resolve) => {
            const end = () => (document.removeEventListener('visibilitychange', end), resolve());
            document.addEventListener('visibilitychange', end);
            setTimeout(end, milliseconds);
        });
    }

    async function keepCurrent(atOnce) {
        let took = 0;
        for (let timer; (timer = document.querySelector('[data-refresh]')); atOnce = false) {
            // A slow server is asked less often.
            const wait = atOnce ? 0 : Math.max(Number(timer.dataset.every), Math.min(3 * took, 30000));
            await pause(wait);
            if (document.hidden) continue;
            const began = performance.now();
            const overdue = setTimeout(() => warn('jq-offline', true), PATIENCE);
            const failed = await refresh(timer.dataset.refresh || location.href).then(() => false, () => true);
            took = performance.now() - began;
            clearTimeout(overdue);
            warn('jq-offline', failed);
        }
    }

    addEventListener('pointerdown', () => (pressing = true));
    for (const name of ['pointerup', 'pointercancel', 'pointermove']) {
        addEventListener(name, (event) => (pressing = pressing && event.buttons > 0));
    }
    addEventListener('click', (event) => {
        document.querySelectorAll('.jq-menu[open]').forEach((menu) => (menu.open = menu.contains(event.target)));
    });
    addEventListener('DOMContentLoaded', () => {
        // The very first page came before the server knew the browser's zone.
        if (!knewZone && !document.querySelector('[data-refresh], [name=_zone]')) refresh(location.href).catch(() => {});
        keepCurrent(!knewZone);
    });
}
