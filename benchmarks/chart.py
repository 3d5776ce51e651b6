"""A bar for each ratio, as an SVG picture."""

from html import escape

_LABELS, _BARS, _ROW, _TOP = 230, 400, 28, 36


def bar_chart(title, ratios):
    scale, height = _BARS / max(ratios.values()), _TOP + _ROW * len(ratios) + 24
    parts = [f'<text x="10" y="22" font-weight="bold">{escape(title)}</text>']
    for row, (label, ratio) in enumerate(ratios.items()):
        top, length = _TOP + _ROW * row, round(ratio * scale)
        parts += [
            f'<text x="{_LABELS - 8}" y="{top + 15}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{length}" height="20" fill="#326ce5"/>',
            f'<text x="{_LABELS + length + 6}" y="{top + 15}">{ratio:.1f}</text>',
        ]
    par, width = _LABELS + round(scale), _LABELS + _BARS + 50
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            'font-family="sans-serif" font-size="14">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            f'<path d="M{par} {_TOP - 4}V{height - 24}" stroke="black" stroke-dasharray="3"/>',
            f'<text x="{par}" y="{height - 8}" text-anchor="middle">Kubernetes</text>',
            "</svg>\n",
        ]
    )
