"""The scene's GLSL. All lighting is done in the camera's space."""

from taichi_like.ui._scene import MAX_LIGHTS

_COMMON = f"""#version 330
uniform mat4 projection;
uniform vec3 ambient;
uniform int lights;
uniform vec3 light[2 * {MAX_LIGHTS}];  // position, colour
#define VERTEX Vertex {{ vec3 point; vec3 colour; vec3 extra; }}

// The camera's depth is in [0, 1], and OpenGL's in [-1, 1].
vec4 clip(vec3 point) {{
    vec4 p = projection * vec4(point, 1);
    return vec4(p.xy, 2 * p.z - p.w, p.w);
}}

vec4 lit(vec3 colour, vec3 point, vec3 normal, bool both_sides) {{
    vec3 total = ambient;
    for (int k = 0; k < lights; ++k) {{
        float facing = dot(normalize(light[2 * k] - point), normal);
        total += light[2 * k + 1] * (both_sides ? abs(facing) : max(facing, 0));
    }}
    return vec4(colour * total, 1);
}}
"""

# `extra` is a mesh's normal, or a particle's radius.
_VERTEX = """
uniform mat4 model_view;
uniform mat3 extra_transform;
in vec3 position;
in vec3 colour;
in vec3 extra;
out VERTEX next;
void main() {
    next.point = (model_view * vec4(position, 1)).xyz;
    next.colour = colour;
    next.extra = extra_transform * extra;
    gl_Position = clip(next.point);
}
"""

_MESH_FRAGMENT = """
uniform bool two_sided;
in VERTEX here;
out vec4 pixel;
void main() {
    pixel = lit(here.colour, here.point, here.extra / max(length(here.extra), 1e-30), two_sided);
}
"""

# A square that faces the eye, in front of the sphere, which each of its pixels then traces.
_PARTICLE_GEOMETRY = """
layout(points) in;
layout(triangle_strip, max_vertices = 4) out;
in VERTEX given[];
out VERTEX next;
flat out vec4 sphere;
void main() {
    vec3 centre = given[0].point;
    float radius = given[0].extra.x;
    vec3 away = projection[2][3] == 0 ? vec3(0, 0, -1) : normalize(centre);
    vec3 right = normalize(cross(away, vec3(0, 1, 0)));
    vec3 up = cross(right, away);
    for (int k = 0; k < 4; ++k) {
        next.point = centre + radius * (right * (k % 2 * 2 - 1) + up * (k / 2 * 2 - 1) - away);
        next.colour = given[0].colour;
        next.extra = away;
        sphere = vec4(centre, radius);
        gl_Position = clip(next.point);
        EmitVertex();
    }
}
"""

_PARTICLE_FRAGMENT = """
in VERTEX here;
flat in vec4 sphere;
out vec4 pixel;
void main() {
    vec3 ray = projection[2][3] == 0 ? here.extra : normalize(here.point);
    vec3 nearest = here.point + ray * dot(sphere.xyz - here.point, ray);
    float inside = sphere.w * sphere.w - dot(nearest - sphere.xyz, nearest - sphere.xyz);
    if (inside < 0) discard;
    vec3 point = nearest - ray * sqrt(inside);
    vec4 p = projection * vec4(point, 1);
    gl_FragDepth = p.z / p.w;
    pixel = lit(here.colour, point, (point - sphere.xyz) / sphere.w, false);
}
"""

_LINE_GEOMETRY = """
layout(lines) in;
layout(triangle_strip, max_vertices = 4) out;
uniform vec2 size;
uniform float width;
in VERTEX given[];
out vec3 shade;
void main() {
    vec4 ends[2] = vec4[](gl_in[0].gl_Position, gl_in[1].gl_Position);
    vec2 ahead = vec2(ends[0].w - ends[0].z, ends[1].w - ends[1].z);  // of the near plane
    if (max(ahead.x, ahead.y) < 0) return;
    if (min(ahead.x, ahead.y) < 0) {
        ends[ahead.x < 0 ? 0 : 1] = mix(ends[0], ends[1], ahead.x / (ahead.x - ahead.y));
    }
    vec2 along = normalize((ends[1].xy / ends[1].w - ends[0].xy / ends[0].w) * size);
    vec2 across = vec2(-along.y, along.x) * max(width, 1) / size;
    for (int k = 0; k < 4; ++k) {
        shade = given[k / 2].colour;
        gl_Position = ends[k / 2] + vec4(across * (k % 2 * 2 - 1) * ends[k / 2].w, 0, 0);
        EmitVertex();
    }
}
"""

_LINE_FRAGMENT = """
in vec3 shade;
out vec4 pixel;
void main() { pixel = vec4(shade, 1); }
"""

_STAGES = {
    "mesh": {"fragment_shader": _MESH_FRAGMENT},
    "particles": {"geometry_shader": _PARTICLE_GEOMETRY, "fragment_shader": _PARTICLE_FRAGMENT},
    "lines": {"geometry_shader": _LINE_GEOMETRY, "fragment_shader": _LINE_FRAGMENT},
}


def sources(kind: str) -> dict[str, str]:
    """The keyword arguments of moderngl's `program` for one kind of shape."""
    stages = {"vertex_shader": _VERTEX, **_STAGES[kind]}
    return {stage: _COMMON + text for stage, text in stages.items()}
